"""Usage: python launcher SOCKET -- COMMAND...
       python launcher SOCKET --function MODULE:NAME

Any Python can parse this file, since the user's may turn out to be too old.
"""

import sys

if sys.version_info < (3, 9):  # noqa: UP036
    sys.exit(1)

# Python has put this folder first, where its modules would shadow the user's.
folder = sys.path.pop(0)

from importlib import import_module, util  # noqa: E402

spec = util.spec_from_file_location("_nasop_launcher", folder + "/__init__.py")
assert spec
assert spec.loader
sys.modules[spec.name] = util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
import_module(".main", spec.name).main(sys.argv[1:])
