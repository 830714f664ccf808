//! Turns subqueries into joins, after Neumann and Kemper's "Unnesting Arbitrary Queries".
//!
//! ```text
//! SELECT * FROM orders o WHERE total > (SELECT avg(total) FROM orders WHERE shop = o.shop)
//!
//! before                                  after
//!   Filter: total > (subquery)              Filter: total > avg
//!     orders                                  Join: o.shop = key
//!                                               orders
//!                                               Aggregate: gby=[shop AS key], avg <- orders
//! ```
//!
//! The outermost subquery goes first, so the rows that it depends on depend on nothing themselves.
//! A scalar subquery that is not correlated stays as it is: DataFusion runs it before the query.

mod aggregates;
mod as_of;
mod attach;
mod domain;
mod inline;
mod join_conditions;
mod joins;
mod pull_up;
mod recursion;
mod rule;

pub(crate) use rule::UnnestSubqueries;
