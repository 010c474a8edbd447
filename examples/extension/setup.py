from Cython.Build import cythonize
from setuptools import Extension, setup

import steepest

folders = [steepest.get_include()]
extension = Extension("example", ["example.pyx"], include_dirs=folders)
setup(ext_modules=cythonize(extension, include_path=folders))
