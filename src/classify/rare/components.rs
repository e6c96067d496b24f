//! The components of a class's mixtures. Each may hold errors that no search of the whole would meet.

use serde::{Deserialize, Serialize};

use crate::classify::Class;
use crate::model::Part;

/// The way from a model's root to a component: which child to take at each level.
pub(super) type Path = Vec<usize>;

/// The normal that picks among a mixture's components, and the levels at which it picks one of them.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Pick {
    pub axis: usize,
    pub from: f64,
    pub share: f64,
}

fn children(part: &Part) -> &[Part] {
    match part {
        Part::Mixture(mixture) => &mixture.parts,
        Part::Joint(parts) => parts,
        Part::Leaf(_) | Part::Gaussian(_) => &[],
    }
}

/// The components that are not mixtures themselves.
pub(super) fn paths(part: &Part) -> Vec<Path> {
    let below = |(k, child): (usize, &Part)| {
        let mut paths = paths(child);
        if paths.is_empty() && matches!(part, Part::Mixture(_)) {
            paths.push(Path::new());
        }
        paths.into_iter().map(move |rest| [&[k][..], &rest].concat())
    };
    children(part).iter().enumerate().flat_map(below).collect()
}

/// `part`, with each mixture on the path replaced by its component.
pub(super) fn narrowed(part: &Part, path: &[usize]) -> Part {
    match (part, path) {
        (Part::Mixture(mixture), [k, rest @ ..]) => narrowed(&mixture.parts[*k], rest),
        (Part::Joint(parts), [k, rest @ ..]) => {
            let mut parts = parts.clone();
            parts[*k] = narrowed(&parts[*k], rest);
            Part::Joint(parts)
        }
        _ => part.clone(),
    }
}

/// The normals that a draw of `part` uses. A mixture's pick comes before those of its components, and
/// one with a negative yield then draws its columns again.
fn normals(part: &Part) -> usize {
    let own = match part {
        Part::Leaf(_) | Part::Gaussian(_) => part.columns().len(),
        Part::Mixture(mixture) => 1 + if mixture.dips.is_empty() { 0 } else { part.columns().len() },
        Part::Joint(_) => 0,
    };
    own + children(part).iter().map(normals).sum::<usize>()
}

/// The picks that lead to a component; `None` if it is never drawn, or its weight differs by row.
pub(super) fn picks(class: &Class, path: &[usize]) -> Option<Vec<Pick>> {
    let (mut part, mut axis, mut picks) = (&class.model.root, 0, Vec::new());
    for &k in path {
        if let Part::Mixture(mixture) = part {
            let shares = class.model.component_shares(mixture, &class.values);
            let share =
                Some(shares[k]).filter(|&share| share > 0.0 && shares.iter().all(|&own| own >= 0.0))?;
            picks.push(Pick { axis, from: shares[..k].iter().sum(), share });
            axis += 1;
        }
        axis += children(part)[..k].iter().map(normals).sum::<usize>();
        part = &children(part)[k];
    }
    Some(picks)
}
