"""Print what Handcar needs to know of this interpreter, as JSON."""

import glob
import importlib
import json
import os
import site
import sys
import sysconfig

minor = "{}.{}".format(*sys.version_info)
abi = minor + ("t" if sysconfig.get_config_var("Py_GIL_DISABLED") else "")

# A virtualenv's interpreter may be a copy; an overlay must name the one that has the library.
home = getattr(sys, "_home", None)
names = ["python" + abi, "python3", "python"] if home else []
programs = [os.path.join(str(home), name) for name in names] + [sys.executable]

sites = [path for path in sys.path if path in site.getsitepackages()]
pips = [os.path.join(path, "pip") for path in site.getsitepackages([sys.base_prefix])]
for folder in (
    os.path.join(os.path.dirname(os.__file__), "ensurepip", "_bundled"),
    "/usr/share/python-wheels",
):
    pips += glob.glob(os.path.join(glob.escape(folder), "pip-*.whl"))

pip = next((path for path in pips if os.path.exists(path)), "")
sys.path.insert(0, pip if pip.endswith(".whl") else os.path.dirname(pip) or os.devnull)
try:
    pip_index = importlib.import_module("pip._internal.models.index").PyPI.simple_url
except (ImportError, AttributeError):
    pip_index = ""

facts = {
    "path": os.path.realpath(next(path for path in programs if os.path.exists(path))),
    "version": "{}.{}.{}".format(*sys.version_info),
    "platform": sys.platform + "-" + os.uname().machine,
    "site": "lib/{}{}/site-packages".format(
        "pypy" if sys.implementation.name == "pypy" else "python", abi
    ),
    "lib64": getattr(sys, "platlibdir", "lib") == "lib64",
    "pip": pip,
    "pipIndex": pip_index,
    "base": {"sites": sites},
}
print(json.dumps(facts))
