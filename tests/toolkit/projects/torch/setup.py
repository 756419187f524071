import torch
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

assert torch.cuda.is_available() and torch.version.cuda and not torch.version.hip
setup(
    name="fill",
    ext_modules=[CUDAExtension("fill", ["fill.cu", "stream.cpp"])],
    cmdclass={"build_ext": BuildExtension},
)
