"""The only classes that a model file can name.

A key is part of the format: keep it when its class moves or is renamed. Modules load when a file needs them.
"""

from importlib import import_module

CLASSES = {
    "Affine": "methods.linear:Affine",
    "AveragedSGD": "methods.sgd:AveragedSGD",
    "BeliefModel": "beliefs.model:BeliefModel",
    "Blend": "stack.model:Blend",
    "Calibration": "stack.calibration:Calibration",
    "ChainedFill": "methods.imputers:ChainedFill",
    "Column": "tables.column:Column",
    "ConstantFill": "methods.imputers:ConstantFill",
    "Design": "beliefs.design:Design",
    "Estimate": "stack.model:Estimate",
    "Factor": "beliefs.factor:Factor",
    "FillingModel": "models.filling:FillingModel",
    "Forest": "heads.forest:Forest",
    "FourierHead": "heads.fourier:FourierHead",
    "Gaussian": "beliefs.gaussian:Gaussian",
    "GaussianFill": "methods.imputers:GaussianFill",
    "ImputeThen": "methods.impute_then:ImputeThen",
    "Imputer": "beliefs.imputer:Imputer",
    "IndexHead": "heads.index:IndexHead",
    "LinearHead": "heads.linear:LinearHead",
    "Loss": "heads.losses:Loss",
    "Member": "stack.model:Member",
    "Model": "models.model:Model",
    "Network": "methods.neumiss:Network",
    "NeuMiss": "methods.neumiss:NeuMiss",
    "PatternByPattern": "methods.pattern:PatternByPattern",
    "PatternHead": "heads.patterns:PatternHead",
    "PatternIndex": "methods.pattern:PatternIndex",
    "Quantiles": "stack.calibration:Quantiles",
    "Regime": "stack.calibration:Regime",
    "Schema": "tables.schema:Schema",
    "SelfMasking": "beliefs.selection:SelfMasking",
    "Spread": "stack.calibration:Spread",
    "Stack": "stack.model:Stack",
    "Target": "tables.target:Target",
    "TreeHead": "heads.trees:TreeHead",
    "TreeView": "heads.tree_view:TreeView",
    "Trial": "stack.model:Trial",
    "Understudy": "stack.model:Understudy",
    "ZeroFilling": "methods.zero_filling:ZeroFilling",
}


def class_named(name: str) -> type:
    if name not in CLASSES:
        raise ValueError(f"it holds a {name!r}, which this release of nanlearn does not know")
    module, attribute = CLASSES[name].split(":")
    return getattr(import_module(f"nanlearn.{module}"), attribute)


def name_of(cls: type) -> str | None:
    home = f"{cls.__module__}:{cls.__qualname__}"
    return next((name for name, listed in CLASSES.items() if home == f"nanlearn.{listed}"), None)
