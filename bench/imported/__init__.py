"""Whole PyTorch models, run unchanged through ONNX files and through torch.compile."""
