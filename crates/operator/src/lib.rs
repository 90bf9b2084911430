//! The azbind operator: watch, observe, carry out the plan, report.

mod cache;
mod events;
