"""Make and install the packages in layouts.txt. build.py runs this in the ROS environment.

It does what colcon and CMake would, in a fraction of their time: rosidl's generators write the
sources, and all of a package is compiled in a few pieces into one library.
"""

import contextlib
import functools
import io
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from rosidl_adapter import convert_to_idl
from rosidl_generator_c.cli import GenerateC
from rosidl_generator_py.cli import GeneratePython
from rosidl_generator_type_description.cli import HashTypeDescription
from rosidl_parser import parser
from rosidl_typesupport_c.cli import GenerateCTypesupport
from rosidl_typesupport_fastrtps_c.cli import GenerateFastRTPSCTypesupport
from rosidl_typesupport_introspection_c.cli import GenerateIntrospectionCTypesupport

PREFIX = Path(sys.prefix)
SITE = Path(sysconfig.get_path("purelib"))
WITH_WHEELS = ("builtin_interfaces", "service_msgs", "std_msgs", "geometry_msgs")
SUPPORTS = ("rosidl_typesupport_fastrtps_c", "rosidl_typesupport_introspection_c")
PARTS = ("rosidl_generator_c", "rosidl_generator_py", "rosidl_typesupport_c", *SUPPORTS)
RUNTIME = ("rosidl_runtime_c", "rosidl_typesupport_c", "rosidl_typesupport_fastrtps_cpp", *SUPPORTS)


def read_layouts():
    """{package: {"msg/Name.msg": its text}}, in the file's order."""
    text = (Path(__file__).parent / "layouts.txt").read_text()
    packages = defaultdict(dict)
    for package, kind, name, body in re.findall(
        r"(?ms)^\[(\w+)/(\w+)/(\w+)]\n(.*?)(?=^\[|\Z)", text
    ):
        packages[package][f"{kind}/{name}.{kind}"] = body.strip().replace("; ", "\n") + "\n"
    return packages


def write_sources(package, layouts, needs, out):
    share = PREFIX / "share" / package
    for name, text in layouts.items():
        (share / name).parent.mkdir(parents=True, exist_ok=True)
        (share / name).write_text(text)
        convert_to_idl(share, package, Path(name), share)
    common = {
        "package_name": package,
        "interface_files": [f"{share}:{Path(name).with_suffix('.idl')}" for name in layouts],
        "include_paths": [PREFIX / "share" / need for need in needs],
    }
    hashes = HashTypeDescription("hash").generate_type_hashes(output_path=share, **common)
    GenerateC("c").generate(output_path=out, type_description_files=hashes, **common)
    for file in list(out.rglob("*__type_support.c")):  # The introspection takes the same name.
        file.rename(file.with_suffix(".events.c"))
    for generator in (
        GenerateFastRTPSCTypesupport("fastrtps"),
        GenerateIntrospectionCTypesupport("introspection"),
        GenerateCTypesupport("dispatch", typesupport_implementations=SUPPORTS),
        GeneratePython("python", typesupport_implementations=["rosidl_typesupport_c"]),
    ):
        generator.generate(output_path=out, **common)


def pieces(out):
    """The sources, joined where their private names allow it, since headers take most time."""
    apart = [*out.rglob("*__description.c"), *out.rglob("*_s.ep.*.c")]
    groups = {
        "python.c": list(out.rglob("*_s.c")),
        "plain.c": [*out.rglob("*__functions.c"), *out.rglob("*__type_support*.c")],
        "supports.cpp": list(out.rglob("*.cpp")),
    }
    for name, files in groups.items():
        (out / name).write_text("".join(f'#include "{file}"\n' for file in files))
    return [*(out / name for name in groups), *apart]


def compile_library(package, needs, out):
    includes = [out.parent, PREFIX / "include", *(PREFIX / "include").iterdir()]
    includes += [sysconfig.get_path("include"), np.get_include()]

    def compiled(source):
        standard = "-std=c++17" if source.suffix == ".cpp" else "-std=gnu11"
        flags = ["-c", "-w", "-fPIC", standard, *(f"-I{folder}" for folder in includes)]
        subprocess.run(["gcc", *flags, source, "-o", f"{source}.o"], check=True)
        return f"{source}.o"

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compiled, pieces(out)))
    libraries = [*RUNTIME, "fastcdr", *(f"{need}__{part}" for need in needs for part in PARTS)]
    links = [f"-L{PREFIX / 'lib'}", *(f"-l{name}" for name in libraries)]
    library = out / f"lib{package}.so"
    subprocess.run(["g++", "-shared", *objects, *links, "-o", library], check=True)
    return library


def install(package, library, out):
    shutil.rmtree(SITE / package, ignore_errors=True)
    for file in out.rglob("*.py"):
        (SITE / package / file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, SITE / package / file.parent.name)
    (SITE / package / "__init__.py").touch()
    shutil.copytree(out, PREFIX / "include" / package / package, dirs_exist_ok=True)
    # The one library answers to every name under which ROS 2 looks for a part of it.
    installed = PREFIX / "lib" / library.name
    installed.unlink(missing_ok=True)
    shutil.copy(library, installed)
    (SITE / package / f"{package}_s__rosidl_typesupport_c.so").symlink_to(installed)
    for part in PARTS:
        link = installed.with_stem(f"lib{package}__{part}")
        link.unlink(missing_ok=True)
        link.symlink_to(installed.name)


def main():
    os.environ["AMENT_PREFIX_PATH"] = str(PREFIX)
    # Each generator would parse every file again, which is most of their work.
    parser.get_ast_from_idl_string = functools.cache(parser.get_ast_from_idl_string)
    packages = read_layouts()
    for package, layouts in packages.items():
        stamp = PREFIX / "share" / package / "made_from.txt"
        inputs = repr(layouts) + Path(__file__).read_text()
        if stamp.exists() and stamp.read_text() == inputs:
            continue
        named = {name for text in layouts.values() for name in re.findall(r"(\w+)/", text)}
        needs = [*WITH_WHEELS, *(named & packages.keys() - {package})]
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
            out = Path(folder) / package
            write_sources(package, layouts, needs, out)
            install(package, compile_library(package, needs, out), out)
        stamp.write_text(inputs)


if __name__ == "__main__":
    main()
