from delegatebench.cli.main import main

main(prog_name="delegatebench")
