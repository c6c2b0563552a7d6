"""The code of every warning, with what it means. A backend declares its own, in its folder."""

MEANINGS: dict[str, str] = {}


def declare(code: str, meaning: str) -> str:
    MEANINGS[code] = meaning
    return code


# The model and its placement
ALREADY_COMPILED = declare(
    "already_compiled", "The file was compiled for an NPU, so its nodes hide what the delegate would see."
)
WILL_NOT_LOAD = declare("will_not_load", "LiteRT refuses to load the file.")
SHAPE_INFERENCE = declare(
    "shape_inference", "A node does not fit the shapes that reach it, so the runtime may refuse the model."
)
OPEN_SHAPE = declare("open_shape", "An input can be resized, and the figures are for its stored shape.")
PLACEHOLDER_SIZE = declare(
    "placeholder_size", "A language model runs at other sizes than the placeholders in its file."
)
UNKNOWN_WINDOW = declare(
    "unknown_window", "A language model has a sliding window, and its file does not say how long."
)
UPPER_BOUND = declare("upper_bound", "The device may refuse more nodes than the rules do.")
PARTITION_TIE = declare("partition_tie", "Partitions are equally large, and the device may keep another.")
INLINED_COMPOSITE = declare(
    "inlined_composite", "A composite was inlined, so the count of partitions is an upper bound."
)
UNKNOWN_COST = declare("unknown_cost", "A node's MACs are unknown.")
FAILS_LATER = declare(
    "fails_later", "The delegate claims a node, and then fails on it or computes it wrongly."
)
HOST_FAULT = declare(
    "host_fault", "The build of the delegate that runs here is known to fail on a node; a device's may not."
)
PLACEMENT_MISMATCH = declare("placement_mismatch", "The real delegate took other nodes than were predicted.")
NOTHING_DELEGATED = declare("nothing_delegated", "The delegate took no node, so the time is not its own.")
WHAT_IF = declare("what_if", "The config limits the delegate in a way that it has no option for.")
LIMIT_CAPPED = declare("limit_capped", "The delegate caps a limit that the config sets higher.")
GRAPH_DEBUG = declare("graph_debug", "What a delegate's debug option would print, from the predicted plan.")
OTHER_SIGNATURES = declare("other_signatures", "The model has signatures that were not looked at.")
SIGNATURE_SKIPPED = declare("signature_skipped", "A signature was left out, for the reason given.")

# Options
DEVICE_ONLY = declare("device_only", "An option acts only on the device.")
OPTION_INERT = declare("option_inert", "An option does nothing, as upstream.")
OPTION_OVERRIDDEN = declare("option_overridden", "Another option wins over this one.")
OPTION_UNUSED = declare("option_unused", "An option acts on an engine that did not run.")
FLAGS_DROP_DEFAULT = declare(
    "flags_drop_default", "The given XNNPACK flags drop a default that the model needs."
)
FP16_BY_METADATA = declare("fp16_by_metadata", "The model's metadata turns fp16 on.")
STATIC_SHAPE_ORDER = declare(
    "static_shape_order", "The prediction holds for a delegate that is applied before tensors are allocated."
)
CACHE_UNUSABLE = declare("cache_unusable", "The engine ran without its weight cache.")
CACHE_NOT_LOCKED = declare("cache_not_locked", "The weight cache could not be locked in memory.")
FLAG_UNUSED = declare("flag_unused", "A flag had no effect, since saved results are not run again.")
FLAG_IGNORED = declare("flag_ignored", "A flag of benchmark_model does nothing, as upstream.")

# Inputs and data
IMAGE_INPUT = declare("image_input", "How an image became an input.")
AUDIO_INPUT = declare("audio_input", "How a sound became an input.")
QUANTIZED_INPUT = declare("quantized_input", "Real values were quantized for an input.")
INPUT_NAME = declare("input_name", "A flag calls an input by another name than the model does.")
GENERATED_INPUTS = declare("generated_inputs", "The inputs were generated, so the figures prove little.")
OWN_INPUTS = declare("own_inputs", "The device's program drew its own random inputs.")
UNKNOWN_INPUTS = declare("unknown_inputs", "Inputs of a language model that have no known use got zeros.")
ASSUMED_NORMALISATION = declare(
    "assumed_normalisation", "Nothing states how images are normalised, so a usual range was assumed."
)
FILES_LEFT_OUT = declare("files_left_out", "The data's folder has files that are not samples.")
INPUT_RANGE = declare("input_range", "The data does not fit the range that an input was calibrated for.")
NO_LABELS = declare("no_labels", "The subfolders were not taken as classes.")

# Engines and timing
ENGINE_SKIPPED = declare("engine_skipped", "An engine could not run here.")
SOFTWARE_ADAPTER = declare("software_adapter", "The GPU is emulated in software, so its time means nothing.")
WEIGHTS_UNHELD = declare("weights_unheld", "The numpy engine unpacks weights on each run, to save memory.")
NUMPY_TIME = declare("numpy_time", "The times are of our numpy kernels, and not of a delegate.")
HOST_PROFILE = declare("host_profile", "A delegate's profiling option shows this host's time.")
NOT_TIMED = declare("not_timed", "The backend ran, and its time on this host would mean nothing.")
NO_PROFILE = declare("no_profile", "The engine gave no profile.")
NO_RUNS = declare("no_runs", "The flags allow no timed run.")
FEW_RUNS = declare("few_runs", "Timing reached max_secs before it had all its runs.")
NOISY = declare("noisy", "The runs' times are widely spread.")
DRIFT = declare("drift", "The runs grew slower or faster as they went.")
BUSY_MACHINE = declare("busy_machine", "Other work used the machine while it was timed.")
THROTTLED = declare("throttled", "The device was throttled.")
THERMAL_CHANGE = declare("thermal_change", "The device's thermal state changed while it was timed.")
NOT_PINNED = declare("not_pinned", "The run was not kept to the device's chosen cores.")
CACHE_COPIED = declare(
    "cache_copied", "The KV cache is copied inside the timer, so the rates are a lower bound."
)

# Outputs
OUTPUTS_DISAGREE = declare("outputs_disagree", "An engine's outputs disagree with the reference.")
UNCHECKED_OUTPUTS = declare("unchecked_outputs", "The outputs could not be checked.")
CONSTANT_OUTPUT = declare("constant_output", "The outputs never varied, so their agreement proves little.")
UNSOUND_LOGITS = declare("unsound_logits", "A language model's logits have NaN or Inf, or are all equal.")
EMULATED = declare("emulated", "Our kernels stood in for the delegate.")
EMULATED_PASS = declare(
    "emulated_pass", "Our kernels stood in for the delegate, so a pass does not clear the device."
)
OWN_REFERENCE = declare("own_reference", "The engine that was checked is the reference itself.")
RAN_IN_FP32 = declare("ran_in_fp32", "The emulation ran in fp32, and the device may use fp16.")
STAND_IN = declare(
    "stand_in", "An engine here gives the captured outputs, so the findings on nodes are its own."
)
CANNOT_CLEAR = declare(
    "cannot_clear", "Captured outputs differ in a way that a correct device could also give."
)
NOT_LOCATED = declare("not_located", "The node at fault could not be found.")
SEARCH_STOPPED = declare("search_stopped", "The search for the node at fault ended early.")
NOTHING_EXTRACTED = declare("nothing_extracted", "No failing model was written.")
NO_SEQUENCE = declare("no_sequence", "A language model's logits were not compared along a sequence.")
LAYERS_UNCHECKED = declare("layers_unchecked", "The layers could not be looked at.")
OTHER_WEIGHTS = declare(
    "other_weights", "The weights differ from the reference's by more than quantization explains."
)

# Comparisons
STRUCTURE_ONLY = declare("structure_only", "The two sides could not be timed against each other.")
NOT_INTERLEAVED = declare("not_interleaved", "The two times come from separate runs.")
UNKNOWN_HOST = declare("unknown_host", "A saved result does not say where it was measured.")
NO_CLEAR_WINNER = declare(
    "no_clear_winner", "A sweep's best config was not shown to beat or match every other."
)
RENAMED = declare("renamed", "The baseline has the model under another name.")
CONFIG_NOT_IN_BASELINE = declare(
    "config_not_in_baseline", "The baseline's revision lacks the config, so both sides use today's."
)
FAULT_REMAINS = declare("fault_remains", "The rewritten model has a fault that the original had too.")

# Optimizing
NOT_QUANTIZED = declare(
    "not_quantized", "`optimize` does not quantize this kind of model, or one of its signatures."
)
NOT_ALL_INT8 = declare("not_all_int8", "The backend computes only in integers, and a node has no int8 form.")
STALE_METADATA = declare(
    "stale_metadata", "`--io` changed a type, and the model's metadata was written for the former one."
)

# Imported logs
NO_COUNTS = declare("no_counts", "The log does not tell which counts belong to the signature.")
OTHER_MODEL = declare("other_model", "The log is of another file than the model that was given.")
PLACEMENT_DIFFERS = declare("placement_differs", "The device took other nodes than were predicted.")
ACCELERATOR_NOT_LOADED = declare("accelerator_not_loaded", "An accelerator did not load on the device.")
OPENGL_FALLBACK = declare("opengl_fallback", "The GPU delegate could not use OpenCL, and ran on OpenGL.")
DELEGATE_NOT_APPLIED = declare("delegate_not_applied", "A delegate was asked for, and not applied.")
NO_DELEGATE_NAMED = declare("no_delegate_named", "The log names no delegate.")
THREADS_DIFFER = declare("threads_differ", "The device ran another number of threads than the config has.")
SLOW_FIRST_INFERENCE = declare("slow_first_inference", "The first inference took far longer than the others.")
PROFILE_CUT_SHORT = declare("profile_cut_short", "The log holds only a part of the profile.")
LOG_CUT_SHORT = declare("log_cut_short", "The log ends before its summary.")

# These change how everything else in a report is to be read, so they come first.
LEADING = (ALREADY_COMPILED, WILL_NOT_LOAD)
