"""Every public name has a docstring with an example, and the examples run."""

import doctest
import inspect

import pytest

import simmodel
from simmodel import contract, plugins

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (simmodel, plugins, contract)
    for name in module.__all__
}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    value = PUBLIC[name]
    assert ">>>" in value.__doc__
    names = vars(inspect.getmodule(value)) | {"simmodel": simmodel}
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    for number, test in enumerate(doctest.DocTestFinder().find(value, name, globs=names)):
        (folder := tmp_path / str(number)).mkdir()
        monkeypatch.chdir(folder)
        runner.run(test)
    assert runner.failures == 0
