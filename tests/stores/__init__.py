"""The suite that needs real Parca, Pyroscope and Alloy."""
