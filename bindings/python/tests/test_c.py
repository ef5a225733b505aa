"""The library as a C program uses it."""

import os
import subprocess
from pathlib import Path

BINDINGS = Path(__file__).parents[2]

MISUSE = """
#include <stdio.h>
#include "tilec.h"
static void show(char *message) { puts(message ? message : "ok"); tilec_free(message); }
int main(void) {
    tilec_handle device, convert, launch;
    const char *const set[] = {"TY", NULL};
    const int64_t shape[] = {4};
    tilec_arg x = {.name = "x", .type = "f32", .rank = 1, .shape = shape};
    show(tilec_open("interp", NULL));
    show(tilec_open("interp", &device));
    show(tilec_load("convert", &(tilec_options){.set = set}, &convert));
    show(tilec_load("convert", NULL, &convert));
    show(tilec_run(device, convert, &x, 1));
    show(tilec_run(convert, 0, &x, 1));
    show(tilec_run(convert, device, NULL, 1));
    show(tilec_run(convert, device, &x, 1));
    show(tilec_prepare(convert, device, &x, 1, &launch));
    show(tilec_launch(launch, (void *)1, &x.value));
    tilec_handle job;
    int64_t result;
    char *text;
    show(tilec_try_launch(launch, NULL, (tilec_value[]){x.value, {.integer = 4}, {.integer = 256}}));
    show(tilec_try_launch_shapes(launch, NULL, &x.value, NULL));
    show(tilec_try_launch_shapes(launch, NULL, (tilec_value[]){x.value, {0}, {0}, {.integer = -4}}, &result));
    show(tilec_start_precompile(convert, 0, &x, 1, "N", shape, 1, &job));
    show(tilec_start_compile(launch, &x.value, &job));
    show(tilec_wait(launch, 0, &result));
    show(tilec_save(device, &text));
    show(tilec_restore(NULL, NULL, &convert));
    show(tilec_release(device));
    show(tilec_launch(launch, NULL, &x.value));
    show(tilec_release(device));
}
"""

GROUPS = """
#include <stdio.h>
#include "tilec.h"
static void show(char *message) { puts(message ? message : "ok"); tilec_free(message); }
#define VECTOR(label, values, length) \\
    {.name = label, .value.data = values, .type = "f32", .rank = 1, .shape = (int64_t[]){length}}
int main(void) {
    tilec_handle device, convert, handle;
    float x[] = {1, 2, 3}, y[3] = {0};
    tilec_arg args[] = {
        {.kind = TILEC_GROUP}, VECTOR("x", x, 2), VECTOR("y", y + 1, 2),
        {.kind = TILEC_GROUP}, VECTOR("x", x + 2, 1), VECTOR("y", y, 1),
    };
    char *text;
    size_t room = 1;
    tilec_open("interp", &device);
    tilec_load("convert", NULL, &convert);
    show(tilec_run(convert, device, args, 6));
    printf("%g %g %g\\n", y[0], y[1], y[2]);
    show(tilec_run(convert, device, args, 5));
    show(tilec_run(convert, device, args + 1, 5));
    show(tilec_explain(convert, device, args, 6, &text));
    show(tilec_plan(convert, 0, args, 6, &text));
    show(tilec_candidates(convert, device, args + 1, 2, &handle, &room));
    show(tilec_store(convert, 1));
    show(tilec_bind(convert, device, args, 6, NULL, 256, &handle));
    show(tilec_launch_bound(convert, NULL));
    show(tilec_read_layer(convert, "f16", NULL, &handle));
    show(tilec_copy_array(device, "w", y, 4));
}
"""


def run(source, folder):
    library, program = BINDINGS / "python" / "tilec", folder / "program"
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", f"-I{BINDINGS / 'libtilec'}"]
    links = [f"-L{library}", f"-Wl,-rpath,{library}", "-ltilec"]
    subprocess.run(["cc", *flags, source, *links, "-o", program], check=True)
    return subprocess.check_output(program, env={**os.environ, "TILEC_DEVICE": "interp"}, text=True)


def test_example(tmp_path):
    assert run(BINDINGS / "c" / "example.c", tmp_path) == "4 2 10 5\n"


def test_misuse_gives_messages(tmp_path):
    (tmp_path / "misuse.c").write_text(MISUSE)
    assert run(tmp_path / "misuse.c", tmp_path).splitlines() == [
        "the pointer for the result is NULL",
        "ok",
        'set takes NAME=VALUE, not "TY"',
        "ok",
        "handle 1 is not a kernel, or has been released",
        "no device was given",
        "the arguments are NULL",
        "argument x: the data is NULL",
        "ok",
        "interp is not a GPU, so no other library has streams on it",
        "a workspace must be aligned to 256 bytes, and not NULL",
        "the pointer for the result is NULL",
        "argument x: shape [-4] has a negative extent",
        "no device was given",
        "argument x: cannot wrap a null pointer",
        "handle 3 is not a job, or has been released",
        "handle 1 is not a kernel, or has been released",
        "this is not a saved kernel: unexpected end of JSON input",
        "ok",
        "argument x: interp is closed",
        "handle 1 is unknown, or has been released",
    ]


def test_groups_and_their_misuse(tmp_path):
    (tmp_path / "groups.c").write_text(GROUPS)
    no_groups = "this function takes no groups, or the first argument does not start one"
    assert run(tmp_path / "groups.c", tmp_path).splitlines() == [
        "ok",
        "3 1 2",
        "the output y was not given",
        no_groups,
        no_groups,
        "group 0: no device was given",
        "schedules mean nothing to interp",
        "the kernel is not one of tuning's candidates",
        "a workspace must be aligned to 256 bytes, and not NULL",
        "handle 2 is not a bound call, or has been released",
        "handle 2 is not a checkpoint, or has been released",
        "handle 1 is not a set of arrays, or has been released",
    ]
