import subprocess
import sys

SLOW_TO_IMPORT = {"arviz_base", "arviz_stats", "matplotlib", "numpyro", "xarray"}
SLOW_TO_IMPORT |= {f"scipy.{name}" for name in ("fft", "interpolate", "optimize", "signal", "stats")}
SCRIPT = """
import sys
import numpy as np, pandas as pd, jaxord as jo

rng = np.random.default_rng(0)
data = pd.DataFrame({"y": rng.integers(0, 3, 60), "x": rng.normal(size=60)})
fit = jo.Model("y ~ bs(x, df=3)", data).fit()
fit.summary(), fit.loo()
print(*sys.modules)
"""


def test_a_fit_with_its_summary_and_loo_imports_nothing_slow():
    loaded = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True).stdout.split()
    assert "jaxord.uncertainty.chain_statistics" in loaded
    assert not SLOW_TO_IMPORT & set(loaded)
