"""The dashboard: Streamlit pages over `Memory`."""
