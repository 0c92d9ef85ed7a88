"""A Griffe extension, so that the API reference shows `below=0.8` and not `below=BELOW`."""

import griffe


class DefaultValues(griffe.Extension):
    def on_function(self, *, func, **_):
        for parameter in func.parameters:
            default = parameter.default
            if isinstance(default, griffe.ExprName) and default.name in func.module.attributes:
                parameter.default = func.module[default.name].value
