"""Real Python work to profile, and what makes a Python stack whole."""

from harness.interpreters import DEBIAN
from harness.paths import WORKLOADS
from harness.programs import forever

SOURCES = WORKLOADS / "python"
SUITES = "test_json test_argparse test_decimal test_re test_statistics test_typing test_pickle"

# It has a network of its own, so its port is free.
GUNICORN = f"""
    ip link set lo up
    (sleep 2; exec wrk -t1 -c2 -d1h http://127.0.0.1:8000/) &
    exec {DEBIAN} -m gunicorn --chdir {SOURCES} --bind 127.0.0.1:8000 shop"""

PYTHON_PROGRAMS = {
    "django": ["unshare", "--net", "sh", "-c", GUNICORN],
    "numpy": ["env", "OPENBLAS_NUM_THREADS=1", DEBIAN, SOURCES / "analysis.py"],
    "regrtest": [DEBIAN, "-m", "test", "--forever", *SUITES.split()],
    "scripts": forever(f"{DEBIAN} {SOURCES}/scenes.py script"),
}

ROOTS = "<module>", "_run_module_as_main", "Thread._bootstrap"


def python_frames(sample):
    return [frame for frame in sample.frames if frame.module == "[python]"]


def runs_python(sample):
    """Judged from the native stack, so ask for the interpreter's frames."""
    return "_PyEval_EvalFrameDefault" in sample.names or bool(python_frames(sample))


def has_whole_python_stack(sample):
    """While it starts, the interpreter itself calls the import machinery and the codecs."""
    frames = python_frames(sample)
    if not frames or not sample.complete:
        return False
    return frames[-1].name in ROOTS or frames[-1].file.startswith("<frozen")
