//! All of PyO3. Functions here convert and delegate.

mod errors;
mod regression;
mod run;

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
    module.add_function(wrap_pyfunction!(run::run_units, module)?)?;
    add_submodule(module, "regression", regression::register)
}
