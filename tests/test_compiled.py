import os
import subprocess
import sys

KERNELS = """
import pickle, sys
from covstats.compiled import compiled

@compiled
def ratio(a, b):
    return a / b

@compiled
def inverse(a):
    return ratio(1.0, a)

def report():
    assert "numba" not in sys.modules
    assert pickle.loads(pickle.dumps(inverse)) is inverse
    print(inverse(4.0), inverse(0.0), len(inverse._dispatcher.stats.cache_hits))
"""


def test_kernels_are_cached_in_the_users_folder_or_not_at_all_if_the_install_is_read_only(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    (tmp_path / "__pycache__").touch()  # a file in the folder's place stops even root

    def run(home):
        own = {"HOME": str(home), "XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": ""}
        command = [sys.executable, "-c", "import kernels; kernels.report()"]
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | own, text=True)

    assert run(tmp_path / "home") == "0.25 inf 0\n"
    assert run(tmp_path / "home") == "0.25 inf 1\n"
    assert run(tmp_path / "__pycache__") == "0.25 inf 0\n"
