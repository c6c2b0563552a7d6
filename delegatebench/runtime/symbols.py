"""Every symbol that we need from libLiteRt. scripts/check_wheels.py looks for them in each wheel."""

_LITERT = """
    CreateEnvironment DestroyEnvironment CreateModelFromBuffer DestroyModel
    CreateOptions DestroyOptions SetOptionsHardwareAccelerators CreateOpaqueOptions AddOpaqueOptions
    CreateCompiledModel DestroyCompiledModel RunCompiledModel GetCompiledModelOutputTensorLayouts
    GetCompiledModelInputBufferRequirements GetCompiledModelOutputBufferRequirements
    CreateAccelerator RegisterAccelerator SetAcceleratorGetName SetAcceleratorGetVersion
    SetAcceleratorGetHardwareSupport SetDelegateFunction WrapDelegate UnwrapDelegate DestroyDelegateWrapper
    GetModelSignature GetNumSignatureInputs GetNumSignatureOutputs
    GetSignatureInputName GetSignatureOutputName
    GetSignatureInputTensorByIndex GetSignatureOutputTensorByIndex GetRankedTensorType
    CreateManagedTensorBufferFromRequirements DestroyTensorBuffer LockTensorBuffer UnlockTensorBuffer
    CreateProfiler DestroyProfiler StartProfiler StopProfiler GetNumProfilerEvents GetProfilerEvents
"""
REQUIRED_SYMBOLS = frozenset(f"LiteRt{name}" for name in _LITERT.split())

# A platform needs either these, or XNNPACK's accelerator symbol.
XNNPACK_SYMBOLS = frozenset(f"TfLiteXNNPackDelegate{name}" for name in ("OptionsDefault", "Create", "Delete"))


def accelerator_symbol(backend: str) -> str:
    return f"LiteRtStaticLinkedAccelerator{backend.title()}Def"
