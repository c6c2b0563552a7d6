"""A worker for a real runtime."""

import gc


def main() -> None:
    gc.disable()  # Imports leave no garbage, and looking for it is a tenth of their time.
    from delegatebench.runtime.server import serve
    from delegatebench.runtime.service import RuntimeService

    gc.freeze()
    gc.enable()
    serve(RuntimeService())


if __name__ == "__main__":
    main()
