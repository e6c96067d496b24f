//! All of PyO3. Functions here convert and delegate.

mod arrays;
mod batch;
mod classify;
mod definition;
mod errors;
mod fit;
mod functions;
mod groups;
mod levels;
mod model;
mod profile;
mod ratio;
mod regression;
mod run;
mod saving;
mod statistics;
mod storage;
mod train;

use pyo3::prelude::*;

/// Adds a submodule that `import` can find.
fn add_submodule(
    parent: &Bound<PyModule>,
    name: &str,
    fill: fn(&Bound<PyModule>) -> PyResult<()>,
) -> PyResult<()> {
    let path = format!("verosim._core.{name}");
    let module = PyModule::new(parent.py(), &path)?;
    fill(&module)?;
    parent.py().import("sys")?.getattr("modules")?.set_item(path, &module)?;
    parent.setattr(name, module)
}

#[pymodule]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    macro_rules! add_functions {
        ($($file:ident: $($function:ident),+;)*) => {
            $($(module.add_function(wrap_pyfunction!($file::$function, module)?)?;)+)*
        };
    }
    add_functions! {
        arrays: check_column;
        batch: fit_many, freed, goodness, statuses, toys;
        classify: cusum, purity, simulate;
        train: train_classes;
        fit: adapt, edge_interval, fit, fitted_law, linearize, profile, surface;
        functions: minimize, mle, mle_profile;
        groups: distinct, regroup;
        levels: level_codes;
        profile: expression_figure, summary_figure;
        ratio: is_nested, null_distribution;
        run: run_units;
        statistics: binomtest, clopper_pearson, cumulative, describe, reach;
    }
    module.add_class::<batch::PyDesign>()?;
    module.add_class::<classify::PyHeldOut>()?;
    module.add_class::<classify::PyRate>()?;
    module.add_class::<classify::PyRule>()?;
    module.add_class::<fit::PyEstimates>()?;
    module.add_class::<fit::Traits>()?;
    module.add_class::<profile::PyFigure>()?;
    module.add_class::<ratio::PyNullDistribution>()?;
    module.add_class::<definition::PyFormula>()?;
    module.add_class::<definition::PyDefinition>()?;
    module.add_class::<model::PyModelSpec>()?;
    add_submodule(module, "saving", saving::register)?;
    add_submodule(module, "regression", regression::register)
}
