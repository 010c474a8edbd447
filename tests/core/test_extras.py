import pytest

from steepest._base.extras import import_extra


def test_a_missing_package_names_its_extra():
    with pytest.raises(ImportError, match="This needs no_such_package, from the extra 'plot'"):
        import_extra("no_such_package", "plot")


def test_a_package_that_fails_to_import_is_not_called_missing(tmp_path, monkeypatch):
    (tmp_path / "outdated.py").write_text("from math import no_such_name")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ImportError, match=r"outdated is installed, but .* 'no_such_name'"):
        import_extra("outdated", "onnx")
