"""Export a fitted model to ONNX. Only ``onnx_file`` may be imported where onnx is not installed."""
