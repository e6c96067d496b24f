//! An expression while it is being written. An operation shares its operands, so a long sum takes linear time.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::formula::{MAX_NODES, Node, checked_call};
use crate::error::Result;
use crate::model::Formula;

/// Deeper operations are flattened at once, which bounds the recursion that finishes or drops a draft, and
/// soon refuses one that is too long.
const MAX_DEPTH: usize = 200;

#[derive(Clone)]
pub struct Draft {
    content: Arc<Content>,
    depth: usize,
}

enum Content {
    Flat(Formula),
    Call(&'static str, SmallVec<[Draft; 2]>),
}

/// Lists each distinct node once, after its operands.
#[derive(Default)]
struct Flattener {
    nodes: Vec<Node>,
    places: FxHashMap<Node, u32>,
    visited: FxHashMap<*const Content, u32>,
}

impl Flattener {
    fn place(&mut self, node: Node) -> u32 {
        *self.places.entry(node).or_insert_with_key(|node| {
            self.nodes.push(node.clone());
            self.nodes.len() as u32 - 1
        })
    }

    /// Adds a formula, with others in place of some of its nodes.
    fn splice(&mut self, formula: &Formula, replacements: &[(usize, Formula)]) -> u32 {
        let mut moved = SmallVec::<[u32; 1]>::new();
        for (at, mut node) in formula.0.iter().cloned().enumerate() {
            node.operands_mut().iter_mut().for_each(|arg| *arg = moved[*arg as usize]);
            moved.push(match replacements.iter().find(|(own, _)| *own == at) {
                Some((_, other)) => self.splice(other, &[]),
                None => self.place(node),
            });
        }
        moved[moved.len() - 1]
    }

    fn visit(&mut self, draft: &Draft) -> u32 {
        if let Some(&place) = self.visited.get(&Arc::as_ptr(&draft.content)) {
            return place;
        }
        let place = match &*draft.content {
            Content::Flat(formula) => self.splice(formula, &[]),
            Content::Call(name, operands) => {
                let args = operands.iter().map(|operand| self.visit(operand)).collect();
                self.place(Node::Apply((*name).into(), args))
            }
        };
        self.visited.insert(Arc::as_ptr(&draft.content), place);
        place
    }
}

impl Formula {
    /// A copy with other formulas in place of some nodes.
    pub(super) fn replacing(&self, replacements: &[(usize, Self)]) -> Self {
        let mut flattener = Flattener::default();
        flattener.splice(self, replacements);
        Self(flattener.nodes)
    }
}

impl From<Formula> for Draft {
    fn from(formula: Formula) -> Self {
        Self { depth: 0, content: Arc::new(Content::Flat(formula)) }
    }
}

impl Draft {
    pub fn apply(function: &str, operands: impl IntoIterator<Item = Self>) -> Result<Self> {
        let operands: SmallVec<[Self; 2]> = operands.into_iter().collect();
        for operand in &operands {
            if let Content::Flat(formula) = &*operand.content
                && formula.as_number().is_some()
            {
                formula.check()?;
            }
        }
        let name = checked_call(function, Some(operands.len()))?;
        let depth = 1 + operands.iter().map(|operand| operand.depth).max().unwrap_or(0);
        let draft = Self { content: Arc::new(Content::Call(name, operands)), depth };
        if depth > MAX_DEPTH { draft.finish().map(Self::from) } else { Ok(draft) }
    }

    pub fn finish(&self) -> Result<Formula> {
        if let Content::Flat(formula) = &*self.content {
            return Ok(formula.clone());
        }
        let mut flattener = Flattener::default();
        flattener.visit(self);
        let formula = Formula(flattener.nodes);
        if formula.0.len() > MAX_NODES { formula.check().map(|()| formula) } else { Ok(formula) }
    }
}
