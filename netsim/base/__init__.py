"""What every layer needs: errors, units, limits, keyed randomness, settings and plug-ins."""
