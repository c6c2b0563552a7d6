"""The StableHLO ops that the runtime has kernels for, and their two builtin relatives."""

from delegatebench.analysis.shapes.elementwise import common_shape, first_shape
from delegatebench.analysis.shapes.site import Rule, ShapeSite, each
from delegatebench.model import Op, OpKind, Shape

_ELEMENTWISE = (
    *(Op.STABLEHLO_ADD, Op.STABLEHLO_MULTIPLY, Op.STABLEHLO_MAXIMUM, Op.STABLEHLO_MINIMUM),
    *(Op.STABLEHLO_AND, Op.STABLEHLO_SHIFT_LEFT),
)


def _dilated(shape: Shape, dilations: Shape | None) -> Shape:
    pairs = zip(shape, dilations or (1,) * len(shape), strict=True)
    return tuple(max((extent - 1) * dilation + 1, 0) for extent, dilation in pairs)


def _windows(shape: Shape, spans: Shape, strides: Shape | None) -> Shape:
    triples = zip(shape, spans, strides or (1,) * len(shape), strict=True)
    return tuple(max((extent - span) // stride + 1, 0) for extent, span, stride in triples)


def _edged(shape: Shape, low: Shape, high: Shape) -> Shape:
    return tuple(max(sum(parts), 0) for parts in zip(shape, low, high, strict=True))


def _pad(site: ShapeSite) -> Shape:
    options = site.options
    spread = _dilated(site.shape(0), tuple(gap + 1 for gap in options.interior_padding or ()))
    return _edged(spread, options.edge_padding_low or (), options.edge_padding_high or ())


def _reduce_window(site: ShapeSite) -> Shape:
    options, shape = site.options, site.shape(0)
    padding = options.padding or (0, 0) * len(shape)
    padded = _edged(_dilated(shape, options.base_dilations), padding[::2], padding[1::2])
    return _windows(
        padded, _dilated(options.window_dimensions or (), options.window_dilations), options.window_strides
    )


def _gather(site: ShapeSite) -> Shape:
    options = site.options
    result = [extent for axis, extent in enumerate(site.shape(1)) if axis != options.index_vector_dim]
    collapsed = options.collapsed_slice_dims or ()
    kept = [size for axis, size in enumerate(options.slice_sizes or ()) if axis not in collapsed]
    for axis, size in zip(options.offset_dims or (), kept, strict=True):
        result.insert(axis, size)
    return tuple(result)


RULES: dict[OpKind, Rule] = {
    **each(_ELEMENTWISE, common_shape),
    Op.STABLEHLO_SCATTER: first_shape,
    Op.STABLEHLO_RNG_BIT_GENERATOR: lambda site: [site.shape(0)],
    Op.STABLEHLO_PAD: _pad,
    Op.STABLEHLO_GATHER: _gather,
    Op.STABLEHLO_REDUCE_WINDOW: _reduce_window,
    Op.REDUCE_WINDOW: lambda site: _windows(
        site.shape(0), _dilated(site.integers(2), site.integers(4)), site.integers(3)
    ),
    Op.DILATE: lambda site: _dilated(site.shape(0), site.integers(1)),
}
