"""The CUDA target: NVRTC and the driver API."""
