// The browser's own form controls, for components/widgets.py.
{
  const h = React.createElement;
  const FILTER_FROM = 14;

  wattline.Field = ({ tag, attributes, options }) => {
    // A control keeps what was typed into it, until the server sends it with another value.
    // A search box is never replaced, since its results arrive while the user is typing.
    const key = attributes.type === "search" ? attributes.name : JSON.stringify([attributes, options]);
    const ref = React.useRef();
    const hadFocus = ref.current === document.activeElement;
    React.useLayoutEffect(() => {
      if (hadFocus) ref.current.focus(); // a control that is replaced hands the keyboard's focus on
      else if (attributes.type === "search") ref.current.value = attributes.defaultValue;
    }, [key, attributes.defaultValue]);
    const children = options?.map(([value, label]) => h("option", { key: value, value }, label));
    return h(tag, { key, ref, ...attributes }, children);
  };

  wattline.Checklist = ({ name, boxes }) => {
    const [filter, setFilter] = React.useState("");
    const onChange = ({ target }) => setFilter(target.value.toLowerCase());
    const search = h("input", { type: "search", placeholder: "Filter", "aria-label": "Filter", onChange });
    const choices = boxes.map(([value, label, defaultChecked, disabled]) => {
      const attributes = { type: "checkbox", name, value, defaultChecked, disabled };
      const box = h(wattline.Field, { tag: "input", attributes });
      const hidden = !label.toLowerCase().includes(filter);
      return h("label", { key: value, className: "choice", hidden }, box, h("span", null, label));
    });
    return h("div", { className: "checklist" }, boxes.length >= FILTER_FROM && search, choices);
  };
}
