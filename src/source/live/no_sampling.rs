//! Stands in for `sampling` on the processors whose stacks framehop can't unwind.

use std::sync::Arc;

use anyhow::{Error, Result};
use crossbeam_channel::Sender;
use nix::time::ClockId;

use super::focus::Focus;
use crate::event::SideEvent;

const REFUSAL: &str =
    "user stacks can't be unwound on this processor; use an x86-64 or arm64 build";

pub fn check() -> Result<(), String> {
    Err(REFUSAL.into())
}

#[derive(Clone)]
pub enum Sampling {}

impl Sampling {
    pub fn start(_: ClockId, _: Sender<(u64, SideEvent)>) -> Result<Self> {
        Err(Error::msg(REFUSAL))
    }

    pub fn set_focus(&self, _: Arc<Focus>) {}

    pub fn watch_own_children(&self) {}

    pub fn stop(&self, _: u64) {}

    pub fn wait_for_end(&self) {}
}
