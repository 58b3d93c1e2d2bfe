//! From events to requests, and from a webhook to the objects that it is for.
//!
//! [`Failures`] says what an event means, an Alert's [`Matcher`] whether it is wanted, the
//! [`Audience`] whether that Alert knows already, the [`Outbox`] of its Provider when it goes, and
//! that Provider's type what is sent.

mod alert;
mod audience;
mod failures;
mod message;
mod outbox;
mod providers;
pub mod receiver;
mod send;
mod target;

pub use alert::Matcher;
pub use audience::Audience;
pub use failures::{Failures, Health};
pub use message::{COMMIT_STATUS, Message, Phase};
pub use outbox::Outbox;
pub use providers::Format;
pub use send::{Refusal, Sender};
pub use target::{Settings, Target};

/// The reason of the event, and of the row in `get`, for an Alert or a Provider that cannot work.
pub const INVALID: &str = "InvalidConfig";

#[cfg(test)]
mod tests;
