"""An object file and its C header, from the plans that the runtime has made."""
