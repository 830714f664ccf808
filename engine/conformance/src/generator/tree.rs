//! SQL text in pieces, which know how they can be made smaller.

use std::fmt;

use super::types::SqlType;

/// Marks pieces that can only be removed together, such as a column and its place in `ORDER BY`.
pub(super) type Tag = usize;

#[derive(Debug, Clone)]
pub(super) struct SyntaxNode {
    kind: NodeKind,
    tag: Option<Tag>,
    children: Vec<SyntaxNode>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum NodeKind {
    Text(String),
    Sequence,
    /// Items with commas between them, of which one must stay.
    List,
    /// Its opening words and its separator. Without items it is left out.
    Clause(&'static str, &'static str),
    Expression(SqlType),
    /// Queries with the same mark have the same columns.
    Query(Tag),
    /// An `ORDER BY` that leaves its query's rows only one order.
    Order,
}

/// A sequence of texts and nodes.
macro_rules! sql {
    ($($piece:expr),* $(,)?) => {
        SyntaxNode::new(NodeKind::Sequence, [$(SyntaxNode::from($piece)),*])
    };
}
pub(super) use sql;

impl SyntaxNode {
    pub(super) fn new(kind: NodeKind, children: impl IntoIterator<Item = SyntaxNode>) -> Self {
        Self {
            kind,
            tag: None,
            children: children.into_iter().collect(),
        }
    }

    pub(super) fn of_kind(self, kind: NodeKind) -> Self {
        Self { kind, ..self }
    }

    /// Lets the shrinker remove it.
    pub(super) fn tagged(self, tag: Tag) -> Self {
        let tag = Some(tag);
        Self { tag, ..sql![self] }
    }

    pub(super) fn after(mut self, first: SyntaxNode) -> Self {
        self.children.insert(0, first);
        self
    }

    pub(super) fn is_ordered(&self) -> bool {
        self.children.iter().any(|child| match child.kind {
            NodeKind::Order => true,
            NodeKind::Sequence => child.is_ordered(),
            _ => false,
        })
    }

    /// Queries that are one step simpler, roughly the simplest first. Not all are valid.
    pub(super) fn simpler(&self) -> Vec<SyntaxNode> {
        let inside = self.descendants();
        let queries = inside
            .iter()
            .filter(|node| matches!(node.kind, NodeKind::Query(_)));
        let mut simpler: Vec<_> = queries.map(|&query| query.clone()).collect();
        let mut tags = vec![];
        for tag in inside.iter().filter_map(|node| node.tag) {
            if !tags.contains(&tag) {
                tags.push(tag);
                simpler.extend(self.without(tag));
            }
        }
        simpler.extend(self.replacements());
        let length = self.to_string().len();
        simpler.retain(|node| node.to_string().len() < length);
        simpler
    }

    fn descendants(&self) -> Vec<&SyntaxNode> {
        let mut found = vec![];
        for child in &self.children {
            found.push(child);
            found.extend(child.descendants());
        }
        found
    }

    /// `None` if that empties a list.
    fn without(&self, tag: Tag) -> Option<SyntaxNode> {
        let kept = self.children.iter().filter(|child| child.tag != Some(tag));
        let children: Vec<_> = kept
            .map(|child| child.without(tag))
            .collect::<Option<_>>()?;
        (self.kind != NodeKind::List || !children.is_empty()).then(|| SyntaxNode {
            kind: self.kind.clone(),
            tag: self.tag,
            children,
        })
    }

    /// This node with itself or one descendant replaced by a constant, or by a part of it.
    fn replacements(&self) -> Vec<SyntaxNode> {
        let mut found = vec![];
        if let NodeKind::Expression(of) = self.kind {
            found.push(sql![of.simplest()].of_kind(NodeKind::Expression(of)));
        }
        if matches!(self.kind, NodeKind::Expression(_) | NodeKind::Query(_)) {
            let fits = |part: &&SyntaxNode| match (&self.kind, &part.kind) {
                (NodeKind::Expression(wanted), NodeKind::Expression(of)) => wanted.admits(*of),
                (wanted, kind) => wanted == kind,
            };
            found.extend(self.descendants().into_iter().filter(fits).cloned());
        }
        for (position, child) in self.children.iter().enumerate() {
            found.extend(child.replacements().into_iter().map(|replacement| {
                let mut whole = self.clone();
                whole.children[position] = replacement;
                whole
            }));
        }
        found
    }
}

impl From<String> for SyntaxNode {
    fn from(text: String) -> Self {
        Self::new(NodeKind::Text(text), [])
    }
}

impl From<&str> for SyntaxNode {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Option<SyntaxNode>> for SyntaxNode {
    fn from(node: Option<SyntaxNode>) -> Self {
        Self::new(NodeKind::Sequence, node)
    }
}

impl fmt::Display for SyntaxNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (opening, separator) = match &self.kind {
            NodeKind::Text(text) => return f.write_str(text),
            NodeKind::List => ("", ", "),
            NodeKind::Clause(opening, separator) => (*opening, *separator),
            _ => ("", ""),
        };
        for (position, child) in self.children.iter().enumerate() {
            let before = if position == 0 { opening } else { separator };
            write!(f, "{before}{child}")?;
        }
        Ok(())
    }
}
