"""The recurrent point process."""
