"""Builds the package of bindings/python, with the library and the command inside it."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Extension, find_namespace_packages, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

PACKAGE = "bindings/python"


def go(*args: str, **environment: str) -> str:
    try:
        return subprocess.check_output(["go", *args], env=os.environ | environment, text=True)
    except subprocess.CalledProcessError:
        sys.exit(f"error: go {shlex.join(args)} failed; its message is above.")


def check_compilers() -> None:
    instead = "or install a wheel of tilec, which needs no compiler."
    if not shutil.which("go"):
        sys.exit(f"error: building tilec needs Go 1.26 or newer, and no go is on PATH. Install Go, {instead}")
    compiler = shlex.split(go("env", "CC"))[0]
    if not shutil.which(compiler):
        sys.exit(
            f"error: building tilec needs a C compiler, and {compiler} was not found. "
            f"Install gcc, or name another in CC, {instead}"
        )


class BuildWithGo(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        return os.path.join(*fullname.split(".")) + ".so"

    def run(self) -> None:
        check_compilers()
        library = Path(self.get_ext_fullpath("tilec.libtilec"))
        build = ["build", "-trimpath", "-ldflags=-s", "-o"]
        go(*build, str(library), "-buildmode=c-shared", "./bindings/libtilec", CGO_ENABLED="1")
        library.with_suffix(".h").unlink(missing_ok=True)
        go(*build, str(library.with_name("tilec")), "./cmd/tilec", CGO_ENABLED="0")


class WheelForAnyPython(bdist_wheel):
    """The library is loaded through ctypes, so it depends on the platform alone."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


settings = tomllib.loads(Path(PACKAGE, "pyproject.toml").read_text())
project, layout = settings["project"], settings["tool"]["setuptools"]

# In a lasting build folder, files that have since been deleted would reach the wheel.
with tempfile.TemporaryDirectory() as scratch:
    setup(
        name=project["name"],
        version=project["version"],
        description=project["description"],
        license=project["license"]["text"],
        python_requires=project["requires-python"],
        install_requires=project["dependencies"],
        extras_require=project.get("optional-dependencies", {}),
        package_dir={"": PACKAGE},
        packages=find_namespace_packages(PACKAGE, **layout["packages"]["find"]),
        package_data={"": layout["package-data"]["*"]},
        exclude_package_data={"tilec": ["libtilec.so"]},  # one that make bindings left may be stale
        ext_modules=[Extension("tilec.libtilec", sources=[])],
        entry_points={"console_scripts": ["tilec = tilec.__main__:main"]},
        cmdclass={"build_ext": BuildWithGo, "bdist_wheel": WheelForAnyPython},
        options={"build": {"build_base": scratch}},
    )
