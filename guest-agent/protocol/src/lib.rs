//! The messages between host and guest agent.
