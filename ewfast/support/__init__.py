"""What every layer needs: checks of arguments, exceptions, types, progress and safe writing."""
