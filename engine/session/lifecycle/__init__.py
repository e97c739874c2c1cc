"""Opening, recovering, switching, parking and attaching."""
