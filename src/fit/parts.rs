//! Wide models, whose independent parts are fitted one by one.

use super::estimates::{Estimates, fit_whole};
use super::{Diagnostics, LocalMaximum, Request, Uncertainty};
use crate::data::Dataset;
use crate::error::Result;
use crate::model::Independent;
use crate::parallel::Control;

/// The estimates of a model, from those of its parts.
pub(super) fn fit_apart(
    parts: &[Independent],
    data: &Dataset,
    request: &Request,
    control: &Control,
) -> Result<Estimates> {
    let fit_part = |(): &mut (), k: usize, control: &Control| {
        let Independent { model, params, columns } = &parts[k];
        let request = Request {
            start: params.iter().map(|&i| request.start[i]).collect(),
            held: params.iter().map(|&i| request.held[i]).collect(),
            ..*request
        };
        Ok((fit_whole(model, &data.narrowed(columns, model.modelled), &request, control)?, params))
    };
    let fits = control.map(parts.len(), ((5000 + data.len()) * parts.len()) as f64, || (), fit_part)?;
    let count = request.start.len();
    let groups = fits.iter().map(|(fit, own)| (own.to_vec(), fit.uncertainty.clone()));
    let mut whole = Estimates {
        values: vec![0.0; count],
        uncertainty: Uncertainty::of_groups(count, groups.collect()),
        at_bound: vec![false; count],
        at_limit: fits.iter().flat_map(|(fit, _)| fit.at_limit.clone()).collect(),
        loglik: fits.iter().map(|(fit, _)| fit.loglik).sum(),
        size: data.size,
        inflation: Vec::new(),
        others: Vec::new(),
        diagnostics: fits.iter().filter_map(|(fit, _)| fit.diagnostics).reduce(Diagnostics::joined),
    };
    for (fit, own) in &fits {
        for (a, &i) in own.iter().enumerate() {
            (whole.values[i], whole.at_bound[i]) = (fit.values[a], fit.at_bound[a]);
        }
    }
    // Each differs from the fit in one part.
    for (fit, own) in &fits {
        for other in &fit.others {
            let mut values = whole.values.clone();
            own.iter().zip(&other.values).for_each(|(&i, &value)| values[i] = value);
            whole.others.push(LocalMaximum { values, loglik: whole.loglik + (other.loglik - fit.loglik) });
        }
    }
    whole.others.sort_by(|a, b| b.loglik.total_cmp(&a.loglik));
    Ok(whole)
}
