//! The guest agent, PID 1 of every VM.
