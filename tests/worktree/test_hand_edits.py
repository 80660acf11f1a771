import json
import shutil
import sys
import time
import zipfile
from textwrap import dedent

import pytest

from liminate_invariant._worktree.dependencies import Dependencies

pytestmark = pytest.mark.slow


def edited(root, folder, since=0):
    found = Dependencies(root, root, ["true"], {}, [folder]).edited_by_hand(since)
    return [file.name for file in found]


def test_an_edit_in_a_virtual_environment_is_seen_and_an_install_is_not(root, sh):
    files = {
        "dep.py": "VALUE = 1\n",
        "dep-1.dist-info/METADATA": dedent("""\
            Metadata-Version: 2.1
            Name: dep
            Version: 1
            """),
        "dep-1.dist-info/WHEEL": dedent("""\
            Wheel-Version: 1.0
            Root-Is-Purelib: true
            Tag: py3-none-any
            """),
        "dep-1.dist-info/entry_points.txt": "[console_scripts]\ndep = dep:main\n",
    }
    rows = [f"{name},," for name in files]
    rows[0] = "dep.py,sha256=4T34xEr13qHkEkA5ELmcxaSPLMv2imazN01quc75_GU,10"
    with zipfile.ZipFile(root / "dep-1-py3-none-any.whl", "w") as wheel:
        for name, text in (files | {"dep-1.dist-info/RECORD": "\n".join(rows)}).items():
            wheel.writestr(name, text)
    sh(f"{sys.executable} -m venv .venv; .venv/bin/pip install -q --no-index dep-1*.whl")
    [site] = root.glob(".venv/lib/*/site-packages")
    sh("touch dep.py; mkdir -p __pycache__ cache; touch __pycache__/a.pyc cache/a.json", site)
    assert edited(root, ".venv") == []
    sh("echo 'VALUE = 2' > dep.py; touch -t 200101010000 dep.py; touch python_fix.pth", site)
    assert edited(root, ".venv") == ["dep.py", "python_fix.pth"]
    assert edited(root, ".venv", time.time_ns()) == []


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_an_edit_in_node_modules_is_seen_and_an_install_or_a_patch_is_not(root, sh):
    (root / "package").mkdir()
    (root / "package/package.json").write_text(json.dumps({"name": "dep", "version": "1.0.0"}))
    sh("echo 1 | tee package/a.js > package/b.js; tar czf dep.tgz package; echo {} > package.json")
    sh("npm install --offline --no-audit --no-update-notifier --cache ../npm ./dep.tgz")
    # This is the patch that patch-package writes, and what it does with it after an install.
    sh("git add node_modules; mkdir patches; sleep 0.05; echo 2 > node_modules/dep/a.js")
    sh("git diff > patches/dep+1.0.0.patch; mkdir node_modules/.vite; touch node_modules/.vite/a")
    assert edited(root, "node_modules") == []
    sh("echo 3 | tee a.js b.js > c.js; touch -t 200101010000 b.js", root / "node_modules/dep")
    assert edited(root, "node_modules") == ["a.js", "b.js", "c.js"]
