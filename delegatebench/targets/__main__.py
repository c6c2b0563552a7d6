"""A worker for the numpy engine."""

import gc


def main() -> None:
    gc.disable()  # Imports leave no garbage, and looking for it is a tenth of their time.
    from delegatebench.config.schema import Config
    from delegatebench.kernels.registry import declared_kernels
    from delegatebench.runtime.server import serve
    from delegatebench.targets.numpy_service import NumpyService

    declared_kernels()  # Both are slow, and here they overlap the command's own start.
    Config.model_rebuild()
    gc.freeze()
    gc.enable()
    serve(NumpyService())


if __name__ == "__main__":
    main()
