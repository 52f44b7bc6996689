//! The dashboard.

mod access;
mod catalogs;
mod clustering;
mod interaction;
mod lists;
mod outcomes;
mod pages;
mod sign_in;
