//! SQL text in pieces, which know how they can be made smaller.

use std::fmt;

use super::types::Type;

/// Marks pieces that can only be removed together, such as a column and its place in `ORDER BY`.
pub(super) type Tag = usize;

#[derive(Debug, Clone)]
pub(super) struct Node {
    kind: Kind,
    tag: Option<Tag>,
    children: Vec<Node>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Kind {
    Text(String),
    Sequence,
    /// Items with commas between them, of which one must stay.
    List,
    /// Its opening words and its separator. Without items it is left out.
    Clause(&'static str, &'static str),
    Expression(Type),
    /// Queries with the same mark have the same columns.
    Query(Tag),
    /// An `ORDER BY` that leaves its query's rows only one order.
    Order,
}

/// A sequence of texts and nodes.
macro_rules! sql {
    ($($piece:expr),* $(,)?) => {
        Node::new(Kind::Sequence, [$(Node::from($piece)),*])
    };
}
pub(super) use sql;

impl Node {
    pub(super) fn new(kind: Kind, children: impl IntoIterator<Item = Node>) -> Self {
        Self {
            kind,
            tag: None,
            children: children.into_iter().collect(),
        }
    }

    pub(super) fn of_kind(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    /// Lets the shrinker remove it.
    pub(super) fn tagged(self, tag: Tag) -> Self {
        let tag = Some(tag);
        Self { tag, ..sql![self] }
    }

    pub(super) fn after(mut self, first: Node) -> Self {
        self.children.insert(0, first);
        self
    }

    pub(super) fn is_ordered(&self) -> bool {
        self.children.iter().any(|child| match child.kind {
            Kind::Order => true,
            Kind::Sequence => child.is_ordered(),
            _ => false,
        })
    }

    /// Queries that are one step simpler, roughly the simplest first. Not all are valid.
    pub(super) fn simpler(&self) -> Vec<Node> {
        let inside = self.descendants();
        let queries = inside
            .iter()
            .filter(|node| matches!(node.kind, Kind::Query(_)));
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

    fn descendants(&self) -> Vec<&Node> {
        let mut found = vec![];
        for child in &self.children {
            found.push(child);
            found.extend(child.descendants());
        }
        found
    }

    /// `None` if that empties a list.
    fn without(&self, tag: Tag) -> Option<Node> {
        let kept = self.children.iter().filter(|child| child.tag != Some(tag));
        let children: Vec<_> = kept
            .map(|child| child.without(tag))
            .collect::<Option<_>>()?;
        (self.kind != Kind::List || !children.is_empty()).then(|| Node {
            kind: self.kind.clone(),
            tag: self.tag,
            children,
        })
    }

    /// This node with itself or one descendant replaced by a constant, or by a part of it.
    fn replacements(&self) -> Vec<Node> {
        let mut found = vec![];
        if let Kind::Expression(of) = self.kind {
            found.push(sql![of.simplest()].of_kind(Kind::Expression(of)));
        }
        if matches!(self.kind, Kind::Expression(_) | Kind::Query(_)) {
            let fits = |part: &&Node| match (&self.kind, &part.kind) {
                (Kind::Expression(wanted), Kind::Expression(of)) => wanted.admits(*of),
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

impl From<String> for Node {
    fn from(text: String) -> Self {
        Self::new(Kind::Text(text), [])
    }
}

impl From<&str> for Node {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Option<Node>> for Node {
    fn from(node: Option<Node>) -> Self {
        Self::new(Kind::Sequence, node)
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (opening, separator) = match &self.kind {
            Kind::Text(text) => return f.write_str(text),
            Kind::List => ("", ", "),
            Kind::Clause(opening, separator) => (*opening, *separator),
            _ => ("", ""),
        };
        for (position, child) in self.children.iter().enumerate() {
            let before = if position == 0 { opening } else { separator };
            write!(f, "{before}{child}")?;
        }
        Ok(())
    }
}
