"""A griffe extension, through which mkdocstrings reads the docstrings."""

import inspect
import pkgutil

import griffe


class Readable(griffe.Extension):
    def on_instance(self, *, obj, **_):
        """Only a section titled in the plural is shown as code."""
        if obj.docstring:
            obj.docstring.value = obj.docstring.value.replace("\nExample:\n", "\nExamples:\n")

    def on_function_instance(self, *, func, **_):
        """The estimators take their defaults from the config's. Show the values, and not where they come from."""
        if func.name == "__init__" and func.path.startswith("stiefel_torch.api."):
            for name, parameter in inspect.signature(pkgutil.resolve_name(func.path)).parameters.items():
                if parameter.default is not parameter.empty:
                    func.parameters[name].default = repr(parameter.default)
