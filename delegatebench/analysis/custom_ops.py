"""The custom ops whose shapes and cost we know."""

DETECTION_POSTPROCESS = "TFLite_Detection_PostProcess"
TRANSPOSE_CONV_BIAS = "Convolution2DTransposeBias"
MAX_POOL_WITH_ARGMAX = "MaxPoolingWithArgmax2D"
MAX_UNPOOL = "MaxUnpooling2D"
