"""What every layer needs: checks of arguments, exceptions, types, text, progress, safe writing."""
