//! All of PyO3. Functions here convert and delegate.

mod arrays;
mod definition;
mod errors;
mod law;
mod regression;
mod run;
mod storage;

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
    module.add_function(wrap_pyfunction!(arrays::check_column, module)?)?;
    module.add_class::<definition::PyFormula>()?;
    module.add_class::<definition::PyDefinition>()?;
    module.add_class::<law::PyLaw>()?;
    add_submodule(module, "regression", regression::register)
}
