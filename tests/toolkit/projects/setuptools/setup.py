"""Builds CUDA with plain setuptools, by the recipe that many projects share."""

import os

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CUDA = os.environ["CUDA_HOME"]


class WithNvcc(build_ext):
    def build_extensions(self):
        self.compiler.src_extensions.append(".cu")
        self.compiler.set_executable("compiler_so", f"{CUDA}/bin/nvcc")
        super().build_extensions()


extension = Extension(
    "triple",
    ["triple.cu"],
    library_dirs=[f"{CUDA}/lib64"],
    libraries=["cudart"],
    extra_compile_args=["--compiler-options", "'-fPIC'"],
)
setup(name="triple", ext_modules=[extension], cmdclass={"build_ext": WithNvcc})
