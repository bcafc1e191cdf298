//! The `rigodom` command, run as a user runs it.

mod bags;
mod check;
mod commands;
mod containers;
mod folders;
mod limits;
mod manifest;
mod mutations;
mod recorded;
mod release;
mod results;
mod support;
mod tuning;
