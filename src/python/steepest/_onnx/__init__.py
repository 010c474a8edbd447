"""Converters for skl2onnx. Only `steepest.register_onnx_converters` imports them."""
