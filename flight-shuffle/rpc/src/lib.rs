//! What every Nearside server and client shares: tokens, TLS and shutdown
