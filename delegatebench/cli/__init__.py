"""The command line. Only this package prints or exits. Heavy imports wait until a command runs."""
