//! Exact rows that stand for censored and binned ones while starts are chosen.

use std::borrow::Cow;

use crate::data::{Censoring, Dataset, Table};
use crate::math::moments::extremes;
use crate::model::Model;

const EVERYWHERE: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

/// The stretch in which a column's values are known to lie, and half as much again on each side. A limit beyond
/// it, such as 1e9 for "no upper limit", says nothing of where its value is.
fn reach(data: &Dataset, column: usize) -> [f64; 2] {
    let [mut first, mut last] = [f64::INFINITY, f64::NEG_INFINITY];
    for (group, kinds) in data.groups.iter().zip(&data.layout.groups) {
        let (own, upper) = (&*group.columns[column], group.upper(column));
        let (lows, highs): (&[f64], &[f64]) = match kinds[column] {
            Censoring::Exact => (own, own),
            Censoring::Between => (own, upper),
            Censoring::Above => (own, &[]),
            Censoring::Below => (&[], own),
            Censoring::Absent => continue,
        };
        (first, last) = (first.min(extremes(highs)[0]), last.max(extremes(lows)[1]));
    }
    // Where all the limits overlap, it is their overlap that the values are known to be near.
    let ([first, last], margin) = ([first.min(last), first.max(last)], 0.5 * (last - first).abs());
    if margin.is_normal() { [first - margin, last + margin] } else { EVERYWHERE }
}

/// One exact value for each row: a censored one's limit, a bin's middle. If it `is_weighted`, as it
/// must be for data that are not plain, the model's columns are followed by weights for each modelled one.
pub fn representative<'a>(model: &Model, data: &'a Dataset<'a>, is_weighted: bool) -> Cow<'a, Table<'a>> {
    if !is_weighted {
        return Cow::Borrowed(&data.groups[0]);
    }
    let width = data.layout.width;
    let mut columns = vec![Vec::with_capacity(data.len()); width + model.modelled];
    // One law finds its way from any start, but a mixture's components would be sent after such limits.
    let is_mixture = !model.root.mixtures().is_empty();
    let reaches: Vec<_> = (0..model.modelled)
        .map(|c| if is_mixture && !data.layout.is_exact(c) { reach(data, c) } else { EVERYWHERE })
        .collect();
    for (group, kinds) in data.groups.iter().zip(&data.layout.groups) {
        for c in 0..width {
            let (values, kind) = (&group.columns[c], kinds.get(c).copied().unwrap_or(Censoring::Exact));
            match kind {
                _ if values.len() < group.len => columns[c].extend(std::iter::repeat_n(1.0, group.len)),
                Censoring::Between => {
                    let (rounds, [first, last]) = (model.is_discrete(c), reaches[c]);
                    let middles = values
                        .iter()
                        .zip(group.upper(c))
                        .map(|(low, high)| low.max(first).midpoint(high.min(last)));
                    columns[c].extend(middles.map(|x| if rounds { x.ceil() } else { x }));
                }
                Censoring::Above | Censoring::Below if is_mixture => {
                    let [first, last] =
                        if model.is_discrete(c) { reaches[c].map(f64::round) } else { reaches[c] };
                    columns[c].extend(values.iter().map(|x| x.max(first).min(last)));
                }
                _ => columns[c].extend_from_slice(values),
            }
            let weight = |row: usize| group.weight(row).max(0.0);
            if c < model.modelled {
                columns[width + c].extend(
                    (0..group.len).map(|row| if kind == Censoring::Absent { 0.0 } else { weight(row) }),
                );
            }
        }
    }
    Cow::Owned(Table::of(columns))
}
